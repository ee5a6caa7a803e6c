"""One Protobuf message with every kind of field: as a schema, in protoc's text format and as JSON."""

MONEY = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }'
TICKET = """
syntax = "proto3";
package desk;
import "money.proto";
import "google/protobuf/any.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";

message Ticket {
  enum Priority { LOW = 0; HIGH = 1; }
  map<int32, string> notes = 1;
  message Line { string sku = 1; }
  string customer_name = 2;
  int64 big = 3;
  uint32 count = 4;
  Priority priority = 5;
  optional string note = 6;
  repeated Line lines = 7;
  bytes raw = 8;
  float score = 9;
  oneof contact { string email = 10; string phone = 11; }
  shop.Money sum = 12;
  google.protobuf.Timestamp at = 13;
  google.protobuf.Duration took = 14;
  google.protobuf.Int64Value limit = 15;
  google.protobuf.Struct extra = 16;
  google.protobuf.Any payload = 17;
  google.type.Date day = 18;
  bool urgent = 19;
}
message Closed { string reason = 1; }
"""
TEXT = r"""
notes { key: 7 value: "seven" } customer_name: "Zoë" big: 9007199254740993 count: 3 priority: HIGH
note: "" lines { sku: "a" } lines { } raw: "\377" score: 0.1 phone: "1" sum { cents: -5 }
at { seconds: 1780000000 nanos: 500000000 } took { seconds: 90 } limit { }
extra { fields { key: "a" value { list_value {
  values { number_value: 1 } values { null_value: NULL_VALUE } values { struct_value { } } } } } }
payload { [type.googleapis.com/desk.Closed] { reason: "done" } }
day { year: 2026 month: 5 day: 28 } urgent: true
"""
JSON = {
    "notes": {"7": "seven"},
    "customer_name": "Zoë",
    "big": 9007199254740993,
    "count": 3,
    "priority": "HIGH",
    "note": "",
    "lines": [{"sku": "a"}, {"sku": ""}],
    "raw": "/w==",
    "score": 0.1,
    "email": None,
    "phone": "1",
    "sum": {"cents": -5},
    "at": "2026-05-28T20:26:40.500Z",
    "took": "90s",
    "limit": 0,
    "extra": {"a": [1, None, {}]},
    "payload": {"@type": "type.googleapis.com/desk.Closed", "reason": "done"},
    "day": {"year": 2026, "month": 5, "day": 28},
    "urgent": True,
}


def register_ticket(registry, subject="tickets-value"):
    registry.register("shop/money", MONEY, "PROTOBUF")
    return registry.register(subject, TICKET, "PROTOBUF", {"money.proto": "shop/money"})
