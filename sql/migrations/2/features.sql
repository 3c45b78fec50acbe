-- An encoder's name in the views, if it has one other than its feature's, and its kind's parameters as JSON.
alter table _nb_codings add column name varchar;
alter table _nb_codings add column parameters varchar;

-- For a term of the kind `learned`, what the cell adds to the class's score before the term's weight.
alter table _nb_counts add column score double;
