// Writes, reads and totals invoices as JSON. Nearly all of its code is inlined, and most is the library's.
#include <nlohmann/json.hpp>

#include <cstdio>
#include <map>
#include <string>

using nlohmann::json;

static json make_item(int invoice, int item)
{
    return {{"article", "A" + std::to_string((invoice * 31 + item) % 500)}, {"count", item + 1}, {"cents", invoice % 977}};
}

static json make_invoice(int number)
{
    json invoice = {{"number", number}, {"items", json::array()}};
    for (int item = 0; item < 8; ++item)
        invoice["items"].push_back(make_item(number, item));
    return invoice;
}

static json read_back(const std::string& text)
{
    return json::parse(text);
}

static long price(const json& item)
{
    return item.at("count").get<long>() * item.at("cents").get<long>();
}

static void add_up(const json& invoice, std::map<std::string, long>& sales)
{
    for (const json& item : invoice.at("items"))
        sales[item.at("article").get<std::string>()] += price(item);
}

int main()
{
    std::map<std::string, long> sales;
    for (int number = 0; number < 30000; ++number) {
        const std::string text = make_invoice(number).dump();
        add_up(read_back(text), sales);
    }
    std::printf("%zu articles, %ld cents for the first\n", sales.size(), sales.begin()->second);
}
