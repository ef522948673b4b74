SELECT DATE_FORMAT(window_end, 'yyyy-MM-dd HH:mm') AS `time`, UNIX_TIMESTAMP(CAST(window_end AS STRING)) * 1000 AS millis,
       COUNT(1) AS pv, COUNT(DISTINCT user_id) FILTER (WHERE state = 1) AS paying
FROM TABLE(CUMULATE(TABLE orders, DESCRIPTOR(ts), INTERVAL '150' SECOND(3), INTERVAL '10' MINUTE))
GROUP BY window_start, window_end
