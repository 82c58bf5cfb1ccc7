#include <string>

int main(int, char **words) {
    std::string *volatile text = new std::string(words[0]);
    text->append(words[0]);
    delete text;
}
