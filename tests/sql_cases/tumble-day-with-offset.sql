SELECT window_start, window_end, COUNT(DISTINCT user_id) AS buyers
FROM TABLE(TUMBLE(TABLE days, DESCRIPTOR(ts), INTERVAL '24' HOUR, INTERVAL '4' HOUR))
GROUP BY window_start, window_end
