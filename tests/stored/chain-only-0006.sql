-- The database of a desk that 0.2.0 served with --chain-only.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0006');
CREATE TABLE alerts (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	case_id BIGINT NOT NULL, 
	opened_at BIGINT NOT NULL, 
	due_at BIGINT NOT NULL, 
	amount DOUBLE, 
	probability DOUBLE, 
	at_risk DOUBLE NOT NULL, 
	reason TEXT NOT NULL, 
	fallback TEXT NOT NULL, 
	action TEXT, 
	stopped BOOLEAN, 
	expired BOOLEAN, 
	verdict TEXT, 
	analyst TEXT, 
	judged_at BIGINT, 
	revision INTEGER NOT NULL, 
	reported BOOLEAN, 
	fraud BOOLEAN, 
	PRIMARY KEY (seq)
);
CREATE TABLE aliases (
	alias TEXT NOT NULL, 
	id TEXT NOT NULL, 
	PRIMARY KEY (alias)
);
CREATE TABLE api_keys (
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	revoked_at BIGINT, 
	PRIMARY KEY (name)
);
CREATE TABLE audit (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	at BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	action TEXT NOT NULL, 
	case_id BIGINT, 
	"key" BIGINT, 
	detail TEXT NOT NULL
);
CREATE TABLE cases (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	customer BIGINT NOT NULL, 
	label TEXT NOT NULL, 
	opened_at BIGINT NOT NULL, 
	closed_at BIGINT, 
	due_at BIGINT NOT NULL, 
	alerts INTEGER NOT NULL, 
	amount DOUBLE, 
	at_risk DOUBLE NOT NULL, 
	reason TEXT NOT NULL, 
	verdict TEXT, 
	revision INTEGER NOT NULL, 
	claimed_by TEXT, 
	claimed_until BIGINT
, chain_status TEXT, urgency INTEGER DEFAULT '0' NOT NULL);
CREATE TABLE chain_alerts (
	case_id BIGINT NOT NULL, 
	tx TEXT NOT NULL, 
	request TEXT, 
	sender TEXT NOT NULL, 
	nonce BIGINT, 
	kinds TEXT NOT NULL, 
	parties TEXT NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	status TEXT NOT NULL, 
	block_number BIGINT, 
	block_hash TEXT, 
	failed BOOLEAN NOT NULL, 
	changed_at BIGINT NOT NULL, 
	checked_at BIGINT, 
	check_at BIGINT, 
	verdict TEXT, 
	analyst TEXT, 
	judged_at BIGINT, 
	revision INTEGER NOT NULL, 
	PRIMARY KEY (case_id), 
	UNIQUE (tx)
);
CREATE TABLE chain_blocks (
	hash TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	orphaned BOOLEAN NOT NULL, 
	PRIMARY KEY (hash)
);
CREATE TABLE chain_evidence (
	case_id BIGINT NOT NULL, 
	result TEXT NOT NULL, 
	calls TEXT NOT NULL, 
	movements TEXT NOT NULL, 
	PRIMARY KEY (case_id)
);
CREATE TABLE challenger_decisions (
	seq INTEGER NOT NULL, 
	decision TEXT NOT NULL, 
	probability DOUBLE, 
	score DOUBLE NOT NULL, 
	explored BOOLEAN NOT NULL, 
	day BIGINT NOT NULL, 
	PRIMARY KEY (seq)
);
CREATE TABLE decisions (
	seq INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	decision TEXT NOT NULL, 
	probability DOUBLE, 
	score DOUBLE NOT NULL, 
	reasons TEXT NOT NULL, 
	features BLOB NOT NULL, 
	explored BOOLEAN NOT NULL, 
	partial_history BOOLEAN NOT NULL, 
	shadow BOOLEAN NOT NULL, 
	decided_at BIGINT NOT NULL, let_through_chance DOUBLE, 
	PRIMARY KEY (seq)
);
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	body TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	next_at BIGINT NOT NULL, 
	problem TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE erased (
	customer BIGINT NOT NULL, 
	until BIGINT NOT NULL, 
	PRIMARY KEY (customer)
);
CREATE TABLE facts (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "facts" VALUES('hides numbers in keys','yes');
INSERT INTO "facts" VALUES('card key','azlw6fpdmrjzrblyz53s7hf7');
INSERT INTO "facts" VALUES('started with','47437528fb49');
INSERT INTO "facts" VALUES('serving','47437528fb49');
INSERT INTO "facts" VALUES('retention','');
INSERT INTO "facts" VALUES('customer','[]');
INSERT INTO "facts" VALUES('linked entities','[]');
INSERT INTO "facts" VALUES('shared settings','{"customer":"--customer none","shadow":"no --shadow","webhook":"no --webhook","retention":"no --retention","node":"no --node","confirmations":"--confirmations 64"}');
CREATE TABLE fraud_links (
	"key" BIGINT NOT NULL, 
	seq BIGINT NOT NULL, 
	customer BIGINT NOT NULL, 
	known_at BIGINT NOT NULL, 
	PRIMARY KEY ("key", seq)
)
 WITHOUT ROWID

;
CREATE TABLE health_checks (
	checked_at BIGINT NOT NULL, 
	model TEXT NOT NULL, 
	headline TEXT NOT NULL, 
	unmatched INTEGER NOT NULL, 
	summary TEXT NOT NULL, 
	PRIMARY KEY (checked_at)
);
CREATE TABLE leases (
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	ends_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE let_through_days (
	day BIGINT NOT NULL, 
	staked BIGINT NOT NULL, 
	PRIMARY KEY (day)
);
CREATE TABLE list_entries (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	action TEXT NOT NULL, 
	entity TEXT NOT NULL, 
	"key" BIGINT NOT NULL, 
	label TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	author TEXT NOT NULL, 
	added_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	UNIQUE ("key")
);
CREATE TABLE log (
	seq INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	time BIGINT, 
	amount DOUBLE, 
	body TEXT NOT NULL, 
	recorded_at BIGINT NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "log" VALUES(1,'model','47437528fb49',NULL,NULL,'{"by":"start"}',1798761526053352);
CREATE TABLE models (
	id TEXT NOT NULL, 
	bundle TEXT NOT NULL, 
	format INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "models" VALUES('47437528fb49','{"reading":{"clock":{"zone":"UTC","counts":null},"id":null,"amount":null,"entities":[],"columns":{},"time":[],"time_format":{"unit":null,"counts":false,"order":null,"zone":"UTC"},"id_holds_cards":false,"money":null,"labelling":null,"declined":{},"skip":{},"encoding":"utf-8","sheet":null},"label_delay":null,"features":{},"typical":{},"scorer":{"model":{"members":[]},"anomalies":null},"calibrator":null,"policy":{"costs":{"chargeback_fee":15.0,"decline_cost":20.0,"margin":0.1,"review_cost":5.0,"review_catch_rate":0.9,"fraud_cost":500.0},"capacity":0,"weekdays":{},"bar":0.0,"threshold":null,"reserved":0,"unusual_bar":0.0},"record":{"regime":"no labels","model":"no model","periods":[],"rows":0,"frauds":null,"calibration_fraud_rate":null,"candidates":[],"features":[],"dropped_features":[],"notes":[]},"rules":{"rules":[],"operands":[],"lists":[]},"required":[]}',2);
CREATE TABLE notes (
	id INTEGER NOT NULL, 
	case_id BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	author TEXT NOT NULL, 
	verdict TEXT, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE replicas (
	id TEXT NOT NULL, 
	backend INTEGER NOT NULL, 
	writer INTEGER, 
	seen_at DATETIME NOT NULL, 
	ready_for TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE review_days (
	day BIGINT NOT NULL, 
	pool TEXT NOT NULL, 
	taken INTEGER NOT NULL, 
	PRIMARY KEY (day, pool)
);
CREATE TABLE sessions (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	csrf TEXT NOT NULL, 
	started_at BIGINT NOT NULL, 
	seen_at BIGINT NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE sightings (
	block INTEGER NOT NULL, 
	customer BIGINT NOT NULL, 
	seq BIGINT NOT NULL, 
	PRIMARY KEY (block, customer, seq)
)
 WITHOUT ROWID

;
CREATE TABLE sign_in_attempts (
	name_digest TEXT NOT NULL, 
	address TEXT NOT NULL, 
	at BIGINT NOT NULL
);
CREATE TABLE unmatched (
	id TEXT NOT NULL, 
	fraud BOOLEAN NOT NULL, 
	known_at BIGINT, 
	source TEXT NOT NULL
);
CREATE TABLE uploads (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	reports TEXT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	active BOOLEAN NOT NULL, 
	created_at BIGINT NOT NULL, 
	signed_in_at BIGINT, 
	PRIMARY KEY (name)
);
CREATE INDEX log_by_time ON log (kind, time);
CREATE INDEX log_by_id ON log (id);
CREATE INDEX ix_aliases_id ON aliases (id);
CREATE INDEX ix_unmatched_id ON unmatched (id);
CREATE INDEX ix_cases_customer ON cases (customer);
CREATE INDEX ix_cases_claimed_by ON cases (claimed_by);
CREATE UNIQUE INDEX one_open_case ON cases (customer) WHERE closed_at IS NULL;
CREATE INDEX alerts_waiting ON alerts (due_at) WHERE action IS NULL;
CREATE INDEX ix_alerts_opened_at ON alerts (opened_at);
CREATE INDEX alerts_reported ON alerts (judged_at) WHERE reported IS NOT NULL;
CREATE INDEX ix_alerts_case_id ON alerts (case_id);
CREATE INDEX ix_alerts_judged_at ON alerts (judged_at);
CREATE INDEX ix_notes_case_id ON notes (case_id);
CREATE INDEX ix_fraud_links_seq ON fraud_links (seq);
CREATE INDEX ix_deliveries_next_at ON deliveries (next_at);
CREATE INDEX ix_deliveries_seq ON deliveries (seq);
CREATE INDEX ix_sign_in_attempts_at ON sign_in_attempts (at);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX ix_audit_at ON audit (at);
CREATE INDEX ix_audit_case_id ON audit (case_id);
CREATE INDEX ix_audit_key ON audit ("key");
CREATE TRIGGER audit_fixed BEFORE UPDATE OF id, at, actor, action, case_id, key ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_update BEFORE UPDATE ON audit WHEN NOT EXISTS (SELECT 1 FROM facts WHERE name = 'audit unlocked') OR OLD.action = 'erase' BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_delete BEFORE DELETE ON audit WHEN NOT EXISTS (SELECT 1 FROM facts WHERE name = 'audit unlocked') OR OLD.action = 'erase' BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_replace BEFORE INSERT ON audit WHEN EXISTS (SELECT 1 FROM audit WHERE id = NEW.id) BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX cases_by_risk ON cases (closed_at, urgency, at_risk);
CREATE INDEX ix_chain_alerts_request ON chain_alerts (request);
CREATE INDEX ix_chain_alerts_sender ON chain_alerts (sender);
CREATE INDEX ix_chain_alerts_block_hash ON chain_alerts (block_hash);
CREATE INDEX ix_chain_alerts_block_number ON chain_alerts (block_number);
CREATE INDEX ix_chain_alerts_check_at ON chain_alerts (check_at);
CREATE INDEX ix_chain_alerts_status ON chain_alerts (status);
CREATE INDEX ix_chain_blocks_number ON chain_blocks (number);
DELETE FROM "sqlite_sequence";
COMMIT;
