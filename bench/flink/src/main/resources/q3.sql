CREATE TABLE sales (name STRING, city STRING, state STRING, id BIGINT) WITH ('connector' = 'kafka', ${sink});

INSERT INTO sales
SELECT name, city, state, auctions.id
FROM auctions JOIN people ON seller = people.id
WHERE category = 10 AND state IN ('OR', 'ID', 'CA');
