-- What the views of models hold, for any client to show.

comment on view nb_${scope}models is 'One row per version of a model.';
comment on column nb_${scope}models.model is 'The name of the model.';
comment on column nb_${scope}models.version is 'The number of the version, from 1.';
comment on column nb_${scope}models.dataset is 'The table or file that it was trained on.';
comment on column nb_${scope}models.label is 'The column that it predicts.';
comment on column nb_${scope}models.method is 'naive or auto.';
comment on column nb_${scope}models.alpha is 'The count added to each cell by the naive method.';
comment on column nb_${scope}models.n is 'Labelled training rows, by weight.';
comment on column nb_${scope}models.trained_at is 'When it was trained, in UTC.';
comment on column nb_${scope}models.is_current is 'Whether the bare name of the model means this version.';
comment on column nb_${scope}models.pinned is 'Whether a rollback holds the model at this version.';
comment on column nb_${scope}models.held_out_accuracy is 'Accuracy on rows kept out of training, if measured.';
comment on column nb_${scope}models.held_out_split is 'How rows were held out: at random, by time or by group.';
comment on column nb_${scope}models.held_out_log_loss is 'Log loss on rows kept out of training, if measured.';
comment on column nb_${scope}models.batches is 'The batches of the dataset that it saw.';
comment on column nb_${scope}models.settings is 'Its training options, as JSON.';

comment on view nb_${scope}columns is 'One row per column that training saw.';
comment on column nb_${scope}columns.model is 'The name of the model.';
comment on column nb_${scope}columns.version is 'The number of the version, from 1.';
comment on column nb_${scope}columns.name is 'The name of the column.';
comment on column nb_${scope}columns.role is 'How training used it, or that it was left out.';
comment on column nb_${scope}columns.reason is 'Why it has that role.';

comment on view nb_${scope}prior is 'One row per class.';
comment on column nb_${scope}prior.model is 'The name of the model.';
comment on column nb_${scope}prior.version is 'The number of the version, from 1.';
comment on column nb_${scope}prior.class is 'A value of the label.';
comment on column nb_${scope}prior.n is 'Training rows of the class, by weight.';
comment on column nb_${scope}prior.probability is 'P(class): its fraction of the rows, unless a prior was set.';
comment on column nb_${scope}prior.score is 'The log score that the class starts from.';

comment on view nb_${scope}frequency is 'One row per feature value in a class, zero counts included.';
comment on column nb_${scope}frequency.model is 'The name of the model.';
comment on column nb_${scope}frequency.version is 'The number of the version, from 1.';
comment on column nb_${scope}frequency.feature is 'A column that the model reads.';
comment on column nb_${scope}frequency.value is 'A category, or a bin of numbers. Null where missing is a category.';
comment on column nb_${scope}frequency.class is 'A value of the label.';
comment on column nb_${scope}frequency.n is 'Training rows with this value and class, by weight.';

comment on view nb_${scope}conditional is 'One row per feature value in a class, with its probabilities.';
comment on column nb_${scope}conditional.model is 'The name of the model.';
comment on column nb_${scope}conditional.version is 'The number of the version, from 1.';
comment on column nb_${scope}conditional.feature is 'A column that the model reads.';
comment on column nb_${scope}conditional.value is 'A category, or a bin of numbers. Null where missing is a category.';
comment on column nb_${scope}conditional.class is 'A value of the label.';
comment on column nb_${scope}conditional.n is 'Training rows with this value and class, by weight.';
comment on column nb_${scope}conditional.probability is 'P(value | class), smoothed.';
comment on column nb_${scope}conditional.log_probability is 'The natural log of probability.';
comment on column nb_${scope}conditional.class_given_value is 'P(class | value), from the plain counts.';

comment on view nb_${scope}gaussian is 'One row per class of a Gaussian feature.';
comment on column nb_${scope}gaussian.model is 'The name of the model.';
comment on column nb_${scope}gaussian.version is 'The number of the version, from 1.';
comment on column nb_${scope}gaussian.feature is 'A column that the model reads.';
comment on column nb_${scope}gaussian.class is 'A value of the label.';
comment on column nb_${scope}gaussian.n is 'Training rows of the class with a number, by weight.';
comment on column nb_${scope}gaussian.mean is 'The mean of the normal density.';
comment on column nb_${scope}gaussian.variance is 'The variance of the normal density.';

comment on view nb_${scope}terms is 'One row per term that takes part in scoring.';
comment on column nb_${scope}terms.model is 'The name of the model.';
comment on column nb_${scope}terms.version is 'The number of the version, from 1.';
comment on column nb_${scope}terms.term is 'A feature, or a combination of features.';
comment on column nb_${scope}terms.kind is 'table (scores from counts), learned (fitted scores) or gaussian.';
comment on column nb_${scope}terms.size is 'How many features it combines.';
comment on column nb_${scope}terms.weight is 'What its log scores are multiplied by.';
comment on column nb_${scope}terms.smoothing is 'The count added to each of its cells.';

comment on view nb_${scope}cells is 'One row per cell and class of a table term.';
comment on column nb_${scope}cells.model is 'The name of the model.';
comment on column nb_${scope}cells.version is 'The number of the version, from 1.';
comment on column nb_${scope}cells.term is 'A feature, or a combination of features.';
comment on column nb_${scope}cells.cell is 'The value of each of its features. Null is missing.';
comment on column nb_${scope}cells.class is 'A value of the label.';
comment on column nb_${scope}cells.n is 'Training rows in this cell and class, by weight.';
comment on column nb_${scope}cells.expected is 'With auto, the count that the parts of the term predict.';
comment on column nb_${scope}cells.score is 'What the cell adds to the log score of the class.';

comment on view nb_${scope}importance is 'One row per feature, ranked by its information on the label.';
comment on column nb_${scope}importance.model is 'The name of the model.';
comment on column nb_${scope}importance.version is 'The number of the version, from 1.';
comment on column nb_${scope}importance.feature is 'A column that the model reads.';
comment on column nb_${scope}importance.mutual_information is 'Mutual information with the label, in nats.';
comment on column nb_${scope}importance.rank is '1 for the feature with the highest importance.';
comment on column nb_${scope}importance.importance is 'Information on the label beyond chance, in nats.';
comment on column nb_${scope}importance.information_value is 'Information value, as in credit scoring.';

comment on view nb_${scope}evidence is 'One row per feature value in a class, with its weight of evidence.';
comment on column nb_${scope}evidence.model is 'The name of the model.';
comment on column nb_${scope}evidence.version is 'The number of the version, from 1.';
comment on column nb_${scope}evidence.feature is 'A column that the model reads.';
comment on column nb_${scope}evidence.value is 'A category, or a bin of numbers. Null where missing is a category.';
comment on column nb_${scope}evidence.class is 'A value of the label.';
comment on column nb_${scope}evidence.n is 'Training rows with this value and class, by weight.';
comment on column nb_${scope}evidence.support is 'Training rows with this value, by weight.';
comment on column nb_${scope}evidence.weight_of_evidence is 'ln(P(value | class) / P(value | other classes)).';
comment on column nb_${scope}evidence.lift is 'P(class | value) / P(class), from the plain counts.';
