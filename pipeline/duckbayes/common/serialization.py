"""Arrow tables as bytes, for pickles, blobs and Spark cells."""

import pyarrow as pa


def serialize_table(table: pa.Table) -> bytes:
    """Return `table` as a compressed Arrow IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def deserialize_table(stream: bytes | pa.Buffer) -> pa.Table:
    """Return the table in the Arrow IPC `stream`."""
    return pa.ipc.open_stream(stream).read_all()
