SELECT window_start, HOUR(window_end) * 60 + MINUTE(window_end) AS minute_of_day, COUNT(*) AS n
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '2' MINUTE))
WHERE window_start >= TIMESTAMP '2024-05-01 18:06:00' AND amount > 10
GROUP BY window_start, window_end
