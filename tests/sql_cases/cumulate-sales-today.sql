-- Sales since midnight.
SELECT window_end, CASE WHEN state IS NULL THEN -1 ELSE state END AS status,
       CAST(SUM(amount) AS STRING) AS gmv /* as text, for a key-value store */
FROM TABLE(CUMULATE(TABLE days, DESCRIPTOR(ts), INTERVAL '12' HOURS, INTERVAL '1' DAY(9)))
GROUP BY window_start, window_end, CASE WHEN state IS NULL THEN -1 ELSE state END
