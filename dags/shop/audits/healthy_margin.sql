AUDIT (
  name healthy_margin,
  blocking false,
  defaults (share = 0.2)
);

SELECT *
FROM @this_model
WHERE margin < revenue * @share
