SELECT shop, COUNT(*) AS n, SUM(amount) AS total, LAST_VALUE(user_id) AS latest_user FROM orders GROUP BY shop HAVING COUNT(*) > 65
