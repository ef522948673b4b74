SELECT state, COUNT(*) AS users, SUM(amount) AS total, MAX(amount) AS largest
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY ts DESC) AS rn FROM orders)
WHERE rn = 1
GROUP BY state
