SELECT window_start, window_end, AVG(amount) AS basket, SUM(amount) / COUNT(*) AS per_order
FROM TABLE(HOP(DATA => TABLE orders, TIMECOL => DESCRIPTOR(ts), SLIDE => INTERVAL '5' MINUTES, SIZE => INTERVAL '10' MINUTES))
GROUP BY window_start, window_end
