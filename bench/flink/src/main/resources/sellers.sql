CREATE TABLE people (
    id BIGINT, name STRING, emailAddress STRING, creditCard STRING, city STRING, state STRING, `dateTime` BIGINT, extra STRING,
    event_time AS TO_TIMESTAMP_LTZ(`dateTime`, 3),
    WATERMARK FOR event_time AS event_time - INTERVAL '0.001' SECOND
) WITH (${first});

CREATE TABLE auctions (
    id BIGINT, itemName STRING, description STRING, initialBid BIGINT, reserve BIGINT, `dateTime` BIGINT, expires BIGINT,
    seller BIGINT, category BIGINT, extra STRING,
    event_time AS TO_TIMESTAMP_LTZ(`dateTime`, 3),
    WATERMARK FOR event_time AS event_time - INTERVAL '0.001' SECOND
) WITH (${last});
