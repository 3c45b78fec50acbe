-- The ranking that the `infer` command prints.
select
    class,
    posterior,
    rank
from nb_infer('matrix', $observed, absent := $absent, priors := map($classes::varchar[], $priors::double[]))
order by rank
limit $top;
