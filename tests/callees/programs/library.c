int __stdcall Decorated(int number) { return number + 1; }
int Numbered(int number) { return number + 2; }
int Nameless(int number) { return number + 3; }
