select item, sum(amount)::integer as total from {{ ref('orders') }} group by item
