-- filter: 1,000 adjacent rows pass a filter that prunes nothing, and go to a costly function
SELECT count(*), sum(score(id, $rounds)) FROM visits WHERE note LIKE '%complaint%';

-- hot_key: 2,000 adjacent rows each match half of the other table, and the aggregate is cheap
SELECT count(*), sum(amount * price) FROM visits JOIN offers USING (product);

-- one_row: one row has a million matches, which go to a function
SELECT count(*), sum(score(visits.id + members.id, 3)) FROM visits JOIN members USING (club);

-- small_table: a costly function of a table that has less than one block
SELECT count(*), sum(score(id, $rounds)) FROM few_visits;

-- insert: all new rows come from 2,000 adjacent ones
INSERT INTO mailings
SELECT id, amount, note, code, amount - discount FROM visits JOIN coupons USING (product);

-- window: one key has nine rows in ten
SELECT count(*), sum(position), max(total), sum(abs(amount - previous))
FROM (SELECT amount, row_number() OVER w AS position, sum(amount) OVER w AS total,
             lag(amount) OVER w AS previous
      FROM clicks WINDOW w AS (PARTITION BY account ORDER BY clicked_at)) AS numbered;

-- unequal_cost: file stealing deals out the cheap rows equally, and the last few are costly
SELECT count(*), sum(score(id, effort)) FROM visits WHERE note LIKE '%audit%';

-- sleep: 2,000 adjacent rows go to a function that waits, as if for another service
SELECT count(*), sum(look_up(id)) FROM visits WHERE note LIKE '%made a%';
