-- name: count_filtered
SELECT count(*) FROM page_views WHERE campaign <> '';

-- name: totals
SELECT count(*), sum(bytes), avg(load_ms), min(day), max(day) FROM page_views;

-- name: distinct_visitors
SELECT count(DISTINCT visitor_id) FROM page_views;

-- name: distinct_phrases
SELECT count(DISTINCT search_phrase) FROM page_views;

-- name: distinct_several
SELECT count(DISTINCT session), count(DISTINCT address), count(DISTINCT city) FROM page_views;

-- name: visitors_by_region
SELECT region, count(DISTINCT visitor_id) AS visitors FROM page_views
GROUP BY region ORDER BY visitors DESC, region LIMIT 10;

-- name: countries
SELECT country, count(*) AS views, sum(bytes), avg(screen_width), count(DISTINCT session) FROM page_views
GROUP BY country ORDER BY views DESC, country LIMIT 10;

-- name: phones
SELECT platform, phone, count(DISTINCT visitor_id) AS visitors FROM page_views WHERE phone <> ''
GROUP BY platform, phone ORDER BY visitors DESC, platform, phone LIMIT 10;

-- name: top_phrases
SELECT search_engine, search_phrase, count(*) AS views FROM page_views WHERE search_phrase <> ''
GROUP BY search_engine, search_phrase ORDER BY views DESC, search_engine, search_phrase LIMIT 10;

-- name: top_visitors
SELECT visitor_id, count(*) AS views FROM page_views GROUP BY visitor_id ORDER BY views DESC, visitor_id LIMIT 10;

-- name: top_urls
SELECT url, count(*) AS views FROM page_views GROUP BY url ORDER BY views DESC, url LIMIT 10;

-- name: busy_minutes
SELECT visitor_id, minute(seen_at) AS at_minute, search_phrase, count(*) AS views FROM page_views
GROUP BY 1, 2, 3 ORDER BY views DESC, visitor_id, at_minute, search_phrase LIMIT 10;

-- name: unique_groups
SELECT view_id, address, count(*) AS views, max(load_ms) AS slowest, avg(bytes) FROM page_views
GROUP BY view_id, address ORDER BY views DESC, slowest DESC, view_id LIMIT 10;

-- name: like_count
SELECT count(*) FROM page_views WHERE url LIKE '%kettle%';

-- name: like_groups
SELECT search_phrase, min(url), max(title), count(*) AS views, count(DISTINCT visitor_id) FROM page_views
WHERE title LIKE '%coffee%' AND url NOT LIKE '%.news.%' AND search_phrase <> ''
GROUP BY search_phrase ORDER BY views DESC, search_phrase LIMIT 10;

-- name: like_whole_rows
SELECT * FROM page_views WHERE url LIKE '%piano%repair%' ORDER BY seen_at, view_id LIMIT 10;

-- name: ilike_count
SELECT browser, count(*) FROM page_views WHERE title ILIKE '%CAFÉ%' GROUP BY browser;

-- name: first_phrases
SELECT search_phrase, view_id FROM page_views WHERE search_phrase <> '' ORDER BY search_phrase, view_id LIMIT 10;

-- name: long_urls
SELECT site_id, avg(length(url)), sum(length(url)) AS characters FROM page_views
GROUP BY site_id HAVING count(*) > 20 ORDER BY characters DESC, site_id LIMIT 25;

-- name: regex_hosts
SELECT regexp_replace(referrer, '^https?://(?:www[.])?([^/]+)/.*$', '$1') AS source, count(*) AS views,
       avg(length(referrer)), min(referrer)
FROM page_views WHERE referrer <> '' GROUP BY 1 ORDER BY views DESC, source LIMIT 25;

-- name: regex_sources
SELECT regexp_extract(url, '[?&]utm_source=([^&]+)', 1) AS source, count(*), count(DISTINCT site_id) FROM page_views
GROUP BY 1;

-- name: regex_routes
SELECT regexp_replace(split_part(url, '?', 1), '[0-9]+', 'N') AS route, count(*) AS views FROM page_views
WHERE status >= 400 GROUP BY 1 ORDER BY views DESC, route LIMIT 10;

-- name: regex_robots
SELECT day, count(*) FROM page_views WHERE regexp_like(user_agent, '(?i)bot|crawler|spider') GROUP BY day;

-- name: point_view
SELECT url, title, referrer FROM page_views WHERE view_id BETWEEN 7919000 AND 7926918;

-- name: point_session
SELECT view_id, seen_at, url FROM page_views WHERE session = md5('250');

-- name: site_titles
SELECT title, count(*) AS views FROM page_views
WHERE site_id = 0 AND day BETWEEN DATE '2025-07-03' AND DATE '2025-07-09' AND NOT reloaded AND title <> ''
GROUP BY title ORDER BY views DESC, title LIMIT 10 OFFSET 100;

-- name: site_paths
SELECT CASE WHEN search_engine = '' AND campaign = '' THEN referrer ELSE '' END AS source, url, count(*) AS views
FROM page_views WHERE site_id = 1 AND status IN (200, 301)
GROUP BY 1, 2 ORDER BY views DESC, source, url LIMIT 10;

-- name: site_hours
SELECT day, hour(seen_at) AS at_hour, count(*), count(DISTINCT session) FROM page_views
WHERE site_id = 0 AND day >= DATE '2025-07-13' GROUP BY 1, 2 ORDER BY 1, 2;
