CREATE TABLE converted (auction BIGINT, bidder BIGINT, price DECIMAL(23, 3), `dateTime` BIGINT, extra STRING)
WITH ('connector' = 'kafka', ${sink});

INSERT INTO converted SELECT auction, bidder, price * 0.908, `dateTime`, extra FROM bids;
