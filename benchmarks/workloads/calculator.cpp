// Two threads parse and evaluate random formulas, some of which throw. The argument is the number of rounds.
#include <cstdio>
#include <future>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>

struct Node {
    virtual ~Node() = default;
    virtual unsigned Value() const = 0;
};

struct Number : Node {
    explicit Number(unsigned value) : value(value) {}
    unsigned Value() const override { return value; }
    unsigned value;
};

struct Operation : Node {
    unsigned Value() const override
    {
        const unsigned a = left->Value(), b = right->Value();
        if (sign == '/' && b == 0)
            throw std::domain_error("division by zero");
        return sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : a / b;
    }
    std::unique_ptr<Node> left, right;
    char sign;
};

std::string Invent(std::minstd_rand& random, int depth)
{
    if (depth == 0 || random() % 6 == 0)
        return std::to_string(random() % 1000);
    std::string text = "(" + Invent(random, depth - 1);
    text += "+-*+-*+/"[random() % 8];
    return text + Invent(random, depth - 1) + ")";
}

std::unique_ptr<Node> Parse(const char*& text)
{
    if (*text != '(')
        return std::make_unique<Number>(std::strtoul(text, const_cast<char**>(&text), 10));
    auto operation = std::make_unique<Operation>();
    operation->left = Parse(++text);
    operation->sign = *text;
    operation->right = Parse(++text);
    ++text;
    return operation;
}

unsigned Work(unsigned seed, int formulas)
{
    std::minstd_rand random(seed);
    unsigned sum = 0;
    while (formulas--) {
        const std::string formula = Invent(random, 6);
        const char* text = formula.c_str();
        try {
            sum += Parse(text)->Value();
        } catch (const std::domain_error&) {
            ++sum;
        }
    }
    return sum;
}

int main(int, char** argv)
{
    std::puts("start");
    std::fflush(stdout);
    const int formulas = 1500 * std::stoi(argv[1]);
    auto first = std::async(std::launch::async, Work, 1, formulas);
    auto second = std::async(std::launch::async, Work, 2, formulas);
    std::printf("%u %u\n", first.get(), second.get());
    std::fflush(stdout);
}
