__declspec(dllimport) int leaf(int value);

int main(void) { return leaf(0); }
