SELECT id, shop, ts FROM orders
QUALIFY ROW_NUMBER() OVER (PARTITION BY shop, MOD(user_id, 2) ORDER BY ts) = 1
