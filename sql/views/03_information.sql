-- A count's addend to the mutual information times the total weight, in nats. `expected_n` assumes independence.
create or replace macro _nb_compute_information(n, expected_n) as n * ln(n / expected_n);
