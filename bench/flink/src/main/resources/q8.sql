CREATE TABLE new_sellers (id BIGINT, name STRING, starttime BIGINT) WITH ('connector' = 'kafka', ${sink});

INSERT INTO new_sellers
SELECT id, name, MILLIS(registered.window_start)
FROM (
    SELECT id, name, window_start, window_end
    FROM TABLE(TUMBLE(TABLE people, DESCRIPTOR(event_time), INTERVAL '10' SECOND))
) registered
JOIN (
    SELECT seller, window_start, window_end
    FROM TABLE(TUMBLE(TABLE auctions, DESCRIPTOR(event_time), INTERVAL '10' SECOND))
    GROUP BY seller, window_start, window_end
) sold
ON id = seller AND registered.window_start = sold.window_start AND registered.window_end = sold.window_end;
