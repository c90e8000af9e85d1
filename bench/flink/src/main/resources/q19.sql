CREATE TABLE top_bids (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, `dateTime` BIGINT, extra STRING, `rank` BIGINT,
    PRIMARY KEY (auction, `rank`) NOT ENFORCED
) WITH (
    'connector' = 'upsert-kafka', 'key.format' = 'json', 'sink.buffer-flush.interval' = '1s', 'sink.buffer-flush.max-rows' = '50000', ${sink}
);

INSERT INTO top_bids
SELECT auction, bidder, price, channel, url, `dateTime`, extra, place
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bids)
WHERE place <= 10;
