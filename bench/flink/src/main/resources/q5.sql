CREATE TABLE hottest (starttime BIGINT, auction BIGINT, num BIGINT) WITH ('connector' = 'kafka', ${sink});

CREATE TEMPORARY VIEW counts AS
SELECT window_start, window_end, auction, COUNT(*) AS num
FROM TABLE(HOP(TABLE bids, DESCRIPTOR(event_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
GROUP BY window_start, window_end, auction;

INSERT INTO hottest
SELECT MILLIS(window_start), auction, num
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY num DESC, auction) AS place FROM counts)
WHERE place = 1;
