-- name: page_views
-- Two weeks of page views, in the order of time. A few sites, visitors and pages get most of them.
WITH drawn AS (
    SELECT i, i // 4 AS visit,
           skewed(visit, 'site', 2000, 5) AS site,
           skewed(visit, 'visitor', getvariable('rows') // 3, 2) AS visitor,
           skewed(i, 'page', getvariable('rows'), 6) AS page,
           skewed(i, 'phrase', getvariable('rows') // 4, 3) AS phrase,
           TIMESTAMP '2025-07-01' + to_seconds(i * 14 * 86400 // getvariable('rows')) AS seen_at,
           ['garden', 'kettle', 'bicycle', 'weather', 'recipe', 'train', 'lamp', 'winter', 'cheap', 'hotel', 'piano',
            'repair', 'sofa', 'football', 'museum', 'coffee', 'größe', 'café', 'погода', 'билеты', '天気', 'tent', 'shoes',
            'map', 'river', 'course', 'paint', 'radio', 'ticket', 'bread', 'camera', 'insurance'] AS words,
           'shop' || site || pick(site, 'domain', ['.example', '.example', '.store.example', '.news.example']) AS host,
           pick(page, 'section', ['item', 'item', 'item', 'blog', 'search', 'cart', 'help', 'новости']) AS section,
           concat_ws(' ', pick(page, 'a', words), pick(page, 'b', words), pick(page, 'c', words)) AS topic
    FROM range(getvariable('rows')) t(i)
)
SELECT i * 7919 + draw(i, 'view', 7919) AS view_id,
       seen_at,
       seen_at::DATE AS day,
       site::INT AS site_id,
       (hash(visitor) >> 1)::BIGINT AS visitor_id,
       md5(visit::VARCHAR) AS session,
       concat_ws('.', 10, draw(visitor, 'a', 256), draw(visitor, 'b', 256), draw(visitor, 'c', 256)) AS address,
       host,
       concat('https://', host, '/', section, '/', replace(topic, ' ', '-'), '/', page,
              if(draw(i, 'tagged', 5) = 0, '?utm_source=' || pick(i, 'source', words) || '&n=' || draw(i, 'n', 99), ''))
           AS url,
       if(draw(page, 'untitled', 12) = 0, '', concat(topic, ' ', page % 1000, ' | Shop ', site)) AS title,
       CASE draw(i, 'from', 8)
           WHEN 0 THEN concat('https://www.finder.example/results?q=', pick(phrase, 'a', words), '&p=', phrase)
           WHEN 1 THEN concat('http://forum', skewed(i, 'forum', 50000, 4), '.example/thread/', draw(i, 't', 9999))
           WHEN 2 THEN '' WHEN 3 THEN ''
           ELSE concat('https://', host, '/item/', skewed(i, 'before', 100000, 4))
       END AS referrer,
       if(draw(i, 'from', 8) = 0,
          concat_ws(' ', pick(phrase, 'a', words), pick(phrase, 'b', words), pick(phrase, 'c', words), phrase % 500), '')
           AS search_phrase,
       if(draw(i, 'from', 8) = 0, pick(i, 'finder', ['finder', 'finder', 'finder', 'seeker', 'lookup']), '') AS search_engine,
       pick(visitor, 'browser', ['Chrome', 'Chrome', 'Chrome', 'Safari', 'Safari', 'Firefox', 'Edge']) AS browser,
       pick(visitor, 'system', ['Windows', 'Windows', 'Android', 'Android', 'iOS', 'macOS', 'Linux']) AS platform,
       if(draw(visitor, 'robot', 40) = 0, 'ExampleBot/2.' || draw(visitor, 'v', 9),
          concat('Mozilla/5.0 (', platform, ') ', browser, '/', 90 + draw(visitor, 'v', 40), '.', draw(visitor, 'w', 9)))
           AS user_agent,
       if(platform IN ('Android', 'iOS'), 'Model ' || skewed(visitor, 'model', 400, 3), '') AS phone,
       'country ' || skewed(visitor, 'place', 120, 4) AS country,
       'region ' || skewed(visitor, 'place', 3000, 4) AS region,
       'city ' || skewed(visitor, 'place', 60000, 4) AS city,
       pick(visitor, 'language', ['en', 'en', 'en-GB', 'de', 'fr', 'ru', 'ja', NULL]) AS language,
       if(draw(visit, 'paid', 30) = 0, 'campaign ' || skewed(visit, 'campaign', 60, 2), '') AS campaign,
       if(campaign = '', '', pick(visit, 'medium', ['mail', 'banner', 'video'])) AS medium,
       pick(visitor, 'network', ['wifi', 'wifi', 'cable', '4g', '5g', NULL]) AS network,
       'variant ' || draw(visitor, 'test', 6) AS experiment,
       pick(page, 'type', ['text/html', 'text/html', 'text/html', 'application/pdf']) AS content_type,
       pick(visitor, 'width', [360, 390, 412, 768, 1280, 1366, 1440, 1920, 2560])::SMALLINT AS screen_width,
       pick(visitor, 'height', [640, 720, 800, 844, 900, 1080, 1440])::SMALLINT AS screen_height,
       if(draw(i, 'broken', 50) = 0, pick(i, 'status', [301, 404, 404, 500]), 200)::SMALLINT AS status,
       (20 + skewed(i, 'load', 8000, 4))::INT AS load_ms,
       (500 + draw(page, 'bytes', 400000))::INT AS bytes,
       draw(i, 'reload', 12) = 0 AS reloaded
FROM drawn;
