SELECT user_id, TUMBLE_START(ts, INTERVAL '10' MINUTE) AS wStart, SUM(amount)
FROM orders WHERE user_id < 4
GROUP BY TUMBLE(ts, INTERVAL '10' MINUTE), user_id
