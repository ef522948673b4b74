SELECT window_start, window_end, shop, state, SUM(amount) AS total
FROM TABLE(SESSION(DATA => TABLE orders PARTITION BY (shop, state), TIMECOL => DESCRIPTOR(ts), GAP => INTERVAL '4' MINUTES))
GROUP BY window_start, window_end, shop, state
