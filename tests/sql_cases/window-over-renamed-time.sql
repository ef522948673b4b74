SELECT window_end, tier, COUNT(*) AS n
FROM TABLE(TUMBLE((SELECT ts AS happened, IF(amount >= 50, 'large', 'small') AS tier FROM orders WHERE amount IS NOT NULL),
                  DESCRIPTOR(happened), INTERVAL '10' MINUTE))
GROUP BY window_start, window_end, tier
