CREATE TABLE sent (
    webhook TEXT, kind TEXT, key TEXT, PRIMARY KEY (webhook, kind, key)
) WITHOUT ROWID;
INSERT INTO sent VALUES ('ops', 'alerts', 'stalled/1798700339577131/firing');
INSERT INTO sent VALUES ('ops', 'escalations', 'c4ca4238a0b923820dcc509a6f75849b-desk-ask-0123456789ab-0');
INSERT INTO facts VALUES ('webhooks', CAST('{"ops":{"v":1,"since":{"alerts":1798700339.5768893,"escalations":1798700339.5768902},"counts":{"delivered":2,"failed":0,"dropped":0}}}' AS BLOB));
