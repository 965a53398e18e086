-- name: readings
-- Keys with a hundred values, and keys with a hundred rows to a value, as text and as numbers, in no order.
SELECT printf('k%03d', draw(i, 'a', 100)) AS few_a,
       printf('k%03d', draw(i, 'b', 100)) AS few_b,
       printf('k%010d', draw(i, 'c', getvariable('rows') // 100)) AS many,
       draw(i, 'd', 100)::INT AS few_c,
       draw(i, 'e', 100)::INT AS few_d,
       draw(i, 'f', getvariable('rows') // 100)::INT AS many_n,
       (1 + draw(i, 'x', 5))::INT AS x,
       (1 + draw(i, 'y', 15))::INT AS y,
       draw(i, 'z', 100000000) / 1e6 AS z
FROM range(getvariable('rows')) t(i);

-- name: facts
-- About nine keys in ten have a row in `small`, `medium` and `large`.
SELECT draw(i, 'small', 11)::INT AS small_key,
       draw(i, 'medium', getvariable('rows') // 900)::INT AS medium_key,
       i::INT AS large_key,
       'k' || small_key AS small_name, 'k' || medium_key AS medium_name, 'k' || large_key AS large_name,
       draw(i, 'v', 100000000) / 1e6 AS v
FROM range(getvariable('rows')) t(i) ORDER BY hash(i, 'facts');

-- name: small
SELECT i::INT AS small_key, 'k' || i AS small_name, draw(i, 'w', 100000000) / 1e6 AS w FROM range(10) t(i);

-- name: medium
SELECT i::INT AS medium_key, 'k' || i AS medium_name, 'k' || draw(i, 'parent', 10) AS small_name,
       draw(i, 'w', 100000000) / 1e6 AS w
FROM range(getvariable('rows') // 1000) t(i) ORDER BY hash(i, 'medium');

-- name: large
SELECT (i + getvariable('rows') // 10)::INT AS large_key, 'k' || large_key AS large_name,
       'k' || draw(i, 'parent', getvariable('rows') // 1000) AS medium_name, draw(i, 'w', 100000000) / 1e6 AS w
FROM range(getvariable('rows')) t(i) ORDER BY hash(i, 'large');
