SELECT DISTINCT shop, state FROM orders
