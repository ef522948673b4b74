SELECT window_end, FIRST_VALUE(id) AS opening, LAST_VALUE(id) AS closing
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
GROUP BY window_start, window_end
