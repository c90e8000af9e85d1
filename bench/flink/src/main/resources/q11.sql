CREATE TABLE sessions (bidder BIGINT, num BIGINT, starttime BIGINT, endtime BIGINT) WITH ('connector' = 'kafka', ${sink});

INSERT INTO sessions
SELECT bidder, COUNT(*), MILLIS(SESSION_START(event_time, INTERVAL '10' SECOND)), MILLIS(SESSION_END(event_time, INTERVAL '10' SECOND))
FROM bids
GROUP BY bidder, SESSION(event_time, INTERVAL '10' SECOND);
