SELECT window_start, window_end, user_id, COUNT(*) AS clicks, TIMESTAMPDIFF(SECOND, window_start, window_end) AS seconds
FROM TABLE(SESSION(TABLE orders PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '2' MINUTES))
GROUP BY user_id, window_start, window_end
