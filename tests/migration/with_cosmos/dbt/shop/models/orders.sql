select raw.* from {{ ref('raw_orders') }} as raw, range({{ var('copies', 1) }})
