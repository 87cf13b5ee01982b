-- The order in which people expect text: without regard to case or accents first, and "case 9" before "case 10".
create collation natural_order (provider = icu, locale = 'und-u-kn');
