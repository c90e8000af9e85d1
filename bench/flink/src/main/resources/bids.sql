CREATE TABLE bids (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, `dateTime` BIGINT, extra STRING,
    event_time AS TO_TIMESTAMP_LTZ(`dateTime`, 3),
    WATERMARK FOR event_time AS event_time - INTERVAL '0.001' SECOND
) WITH (${first});
