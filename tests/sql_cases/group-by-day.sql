SELECT DATE_FORMAT(ts, 'yyyy-MM-dd') AS `day`, SUM(CASE WHEN state = 1 THEN amount ELSE 0 END) AS paid
FROM days GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd')
