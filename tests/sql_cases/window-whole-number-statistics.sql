SELECT window_end, AVG(user_id) AS mean, SUM(user_id) / COUNT(state) AS ratio, STDDEV_POP(user_id) AS deviation,
       VAR_SAMP(id) AS spread, STDDEV_SAMP(amount) AS money_deviation, ROUND(AVG(score), 2) AS score
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '5' MINUTE))
GROUP BY window_start, window_end
