SELECT closed, user_id, n, rn FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY closed ORDER BY n DESC, user_id) AS rn
  FROM (SELECT user_id, HOP_END(ts, INTERVAL '5' MINUTE, INTERVAL '15' MINUTE) AS closed, COUNT(*) AS n
        FROM orders GROUP BY user_id, HOP(ts, INTERVAL '5' MINUTE, INTERVAL '15' MINUTE))
) WHERE rn <= 2
