SELECT w.window_end, w.shop, MAX(w.amount) top_sale
FROM TUMBLE(TABLE orders, DESCRIPTOR(ts), INTERVAL '10' MINUTE) AS w
GROUP BY w.window_start, w.window_end, w.shop
