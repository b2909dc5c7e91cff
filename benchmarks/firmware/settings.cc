// A settings service. It applies requests to a JSON document, and keeps only those that its schema accepts.
#include <cstdlib>

#include "board.h"
#include "rapidjson/pointer.h"
#include "rapidjson/schema.h"
#include "rapidjson/stringbuffer.h"
#include "rapidjson/writer.h"

void *operator new(size_t bytes) { return malloc(bytes); }
void operator delete(void *block) noexcept { free(block); }
void operator delete(void *block, size_t) noexcept { free(block); }
extern "C" void __cxa_pure_virtual() { board_exit(97); }
extern "C" int __aeabi_atexit(void *, void (*)(void *), void *) { return 0; }
extern "C" int __cxa_atexit(void (*)(void *), void *, void *) { return 0; }
void *__dso_handle;

namespace {

const char SCHEMA[] = R"({"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
    "name": {"type": "string", "pattern": "^[a-z]+-[0-9]{2}$"},
    "interval": {"type": "integer", "minimum": 10, "multipleOf": 5},
    "gain": {"anyOf": [{"type": "number", "maximum": 2.5}, {"enum": ["auto"]}]},
    "channels": {"type": "array", "uniqueItems": true, "maxItems": 3, "items": {"type": "integer"}}}})";

struct Request {
    const char *path, *value;
    bool is_valid;
};

const Request REQUESTS[] = {
    {"/name", "\"pump-07\"", true}, {"/name", "\"Pump\"", false}, {"/interval", "25", true},
    {"/interval", "27", false},     {"/gain", "1.25e0", true},    {"/gain", "\"loud\"", false},
    {"/channels", "[1, 2]", true},  {"/channels/-", "2", false},  {"/channels/-", "5", true},
    {"/colour", "null", false},
};

void print(const rapidjson::Value &value) {
    rapidjson::StringBuffer text;
    rapidjson::Writer<rapidjson::StringBuffer> writer(text);
    value.Accept(writer);
    board_print(text.GetString());
    board_print("\n");
}

bool apply(const Request &request, const rapidjson::SchemaDocument &schema, rapidjson::Document &settings) {
    rapidjson::Document changed, value(&changed.GetAllocator());
    changed.CopyFrom(settings, changed.GetAllocator());
    if (value.Parse(request.value).HasParseError())
        return false;
    rapidjson::Pointer(request.path).Set(changed, value);
    rapidjson::SchemaValidator validator(schema);
    if (!changed.Accept(validator)) {
        board_print(validator.GetInvalidSchemaKeyword());
        board_print("\n");
        return false;
    }
    settings.Swap(changed);
    return true;
}

} // namespace

int main() {
    rapidjson::Document rules, settings;
    const rapidjson::SchemaDocument schema(rules.Parse(SCHEMA));
    settings.SetObject();
    for (const Request &request : REQUESTS)
        if (apply(request, schema, settings) != request.is_valid)
            return 1;
    print(settings);
    return 0;
}
