"""When runs are due: cron and fixed steps, in any time zone. All datetimes in and out are in UTC."""
