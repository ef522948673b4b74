SELECT id, user_id FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY pt ASC) AS row_num
  FROM (SELECT *, PROCTIME() AS pt FROM orders WHERE state = 1)
) WHERE row_num = 1
