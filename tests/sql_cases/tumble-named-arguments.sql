SELECT window_start, window_end, window_time, COUNT(*)
FROM TABLE(
  TUMBLE(
    DATA => TABLE orders,
    TIMECOL => DESCRIPTOR(ts),
    SIZE => INTERVAL '10' MINUTES,
    `OFFSET` => INTERVAL '-3' MINUTES))
GROUP BY window_start, window_end, window_time
