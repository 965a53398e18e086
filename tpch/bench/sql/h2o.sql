-- A large answer is summed up, by every column, so that the time is the engine's and not that of making Python rows.

-- name: sum_by_text
SELECT few_a, sum(x) FROM readings GROUP BY few_a;

-- name: sum_by_two
SELECT count(*), max(few_a), max(few_b), sum(total * total)
FROM (SELECT few_a, few_b, sum(x) AS total FROM readings GROUP BY few_a, few_b) t;

-- name: mean_by_many
SELECT count(*), max(many), sum(total * total), sum(mean)
FROM (SELECT many, sum(x) AS total, avg(z) AS mean FROM readings GROUP BY many) t;

-- name: means_by_number
SELECT few_c, avg(x), avg(y), avg(z) FROM readings GROUP BY few_c;

-- name: sums_by_many
SELECT count(*), sum(many_n), max(xs), max(ys), max(zs)
FROM (SELECT many_n, sum(x) AS xs, sum(y) AS ys, sum(z) AS zs FROM readings GROUP BY many_n) t;

-- name: median_and_spread
SELECT count(*), sum(few_c), sum(few_d), sum(middle), sum(spread)
FROM (SELECT few_c, few_d, median(z) AS middle, stddev(z) AS spread FROM readings GROUP BY few_c, few_d) t;

-- name: range_by_many
SELECT count(*), max(many), sum(gap) FROM (SELECT many, max(x) - min(y) AS gap FROM readings GROUP BY many) t;

-- name: largest_two
SELECT count(*), sum(many_n), sum(z)
FROM (SELECT many_n, z, row_number() OVER (PARTITION BY many_n ORDER BY z DESC) AS place FROM readings) t
WHERE place <= 2;

-- name: correlation
SELECT count(*), max(few_b), sum(few_c), sum(fit)
FROM (SELECT few_b, few_c, power(corr(z, z + y), 2) AS fit FROM readings GROUP BY few_b, few_c HAVING count(*) > 1) t;

-- name: sum_by_six
SELECT count(*), max(few_a), max(few_b), max(many), sum(few_c), sum(few_d), sum(many_n), max(total), max(n)
FROM (SELECT few_a, few_b, many, few_c, few_d, many_n, sum(z) AS total, count(*) AS n FROM readings
      GROUP BY few_a, few_b, many, few_c, few_d, many_n) t;

-- name: join_small
SELECT count(*), sum(v * w), max(f.medium_name), max(f.large_name), max(s.small_name)
FROM facts f JOIN small s ON f.small_key = s.small_key;

-- name: join_medium
SELECT count(*), sum(v * w), max(f.large_name), max(m.medium_name), max(m.small_name)
FROM facts f JOIN medium m ON f.medium_key = m.medium_key;

-- name: join_medium_left
SELECT count(*), sum(v * coalesce(w, 1)), max(f.large_name), count(m.medium_name), max(m.small_name)
FROM facts f LEFT JOIN medium m ON f.medium_key = m.medium_key;

-- name: join_medium_text
SELECT count(*), sum(v * w), max(f.large_name), sum(m.medium_key), max(m.small_name)
FROM facts f JOIN medium m ON f.medium_name = m.medium_name;

-- name: join_large
SELECT count(*), sum(v * w), max(f.small_name), max(f.medium_name), max(l.large_name), max(l.medium_name)
FROM facts f JOIN large l ON f.large_key = l.large_key;
