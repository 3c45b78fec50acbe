"""A table with a column of each multi-valued and code kind, on which every interface must give the same scores."""

import random

import duckdb
import pyarrow as pa
from agreement import Models
from duckbayes.config.commands import TrainConfig, build_config
from duckbayes.services.train import train_model

VOCABULARIES = [
    ["refund", "Broken", "Größe", "ΟΔΟΣ", "пoчта", "ДОМ", "很好吃", "it's", "x"],
    ["thanks", "GREAT", "İstanbul", "café", "οδος", "дом", "配送が遅い", "ส่งช้ามาก", "🙂"],
    ["invoice", "£20", "a_b", "हिन्दी", "مرحبا", "배송", "很慢", '"quoted"', "back\\slash"],
]
SEPARATORS = [" ", " ", ", ", "! ", "\n", "\u00a0", "—", "  "]
TAGS = ["email", "Phone", "in store", "it's", "網購", "a,b", "Über"]
MODELS = {
    "text": {"ignore": ["channels", "teacher", "room"]},
    "tags": {"ignore": ["message", "teacher", "room"]},
    "codes": {"ignore": ["message", "channels"], "method": "auto"},
    "mixed": {"null": ["thanks"], "missing": "category"},
    "exact": {"exact": True},
    "auto": {"method": "auto"},
}


def generate_rows(row_count, seed):
    """Return rows whose label shows in `message`, `channels` and the code `teacher`, alone and with `room`."""
    generator = random.Random(seed)
    rows = []
    for index in range(row_count):
        teacher, room = generator.randrange(60), generator.randrange(3)
        label = (teacher * teacher // 7 + (room == 0)) % 3 if generator.random() < 0.9 else generator.randrange(3)
        pool = [*VOCABULARIES[label], *(word for words in VOCABULARIES for word in words)]
        words = generator.choices(pool, k=generator.randrange(3, 10))
        tags = generator.choices([*TAGS, TAGS[label], TAGS[label]], k=generator.randrange(1, 5))
        rows.append(
            {
                "key": index,
                "message": "".join(word + generator.choice(SEPARATORS) for word in words) if index % 19 else None,
                "channels": generator.choice([";", "; "]).join(tags) if index % 17 else None,
                "teacher": str(1000 + 7 * teacher),
                "room": f"room {room}",
                "label": "abc"[label],
            }
        )
    return rows


def get_new_rows():
    """Return rows like those of training, then one with each unusual cell."""
    rows = generate_rows(25, seed=2)
    unusual = {
        "message": ["", " ", "?!", "thanks", "never seen before", "REFUND refund Refund", "好吃很好吃吗", "a" * 500],
        "channels": ["", ";", "[]", "unseen", "EMAIL;email; email ", "über;unseen;", '["phone"]'],
        "teacher": ["1001", "1007.0", None, "none"],
    }
    rows += [rows[1] | {column: cell} for column, cells in unusual.items() for cell in cells]
    return pa.Table.from_pylist([row | {"key": index} for index, row in enumerate(rows)])


_built = []


def build_models(tmp_path_factory):
    """Return a file with MODELS and the table `fresh`, trained once for all test files."""
    if _built:
        return _built[0]
    models = Models(tmp_path_factory.mktemp("kinds") / "kinds.duckdb")
    training = pa.Table.from_pylist(generate_rows(900, seed=1))
    for name, options in MODELS.items():
        config = build_config(TrainConfig, {"name": name, "label": "label", "id": ["key"], **options})
        train_model(models.database, training, config)
    with duckdb.connect(models.path) as connection:
        connection.from_arrow(get_new_rows()).create("fresh")
    _built.append(models)
    return models
