import pytest

from instrumenter.symbols.mangling import demangle, identifier_in_symbol, split_suffixes

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("symbol", "name", "signature"),
    [
        ("main", "main", "main"),
        ("_Zzz", "_Zzz", "_Zzz"),
        ("_Z7größei", "größe", "größe(int)"),
        ("_ZN6計算1QEN7Größe4maßE", "計算::Q", "計算::Q(Größe::maß)"),
        ("_ZlsRSoRK1A", "operator<<", "operator<<(std::ostream&, A const&)"),
        ("_ZNKR1AclEi", "A::operator()", "A::operator()(int) const &"),
        ("_ZN1AcviEv", "A::operator int", "A::operator int()"),
        ("_Z3maxIiET_S0_S0_", "max<int>", "max<int>(int, int)"),
        ("_Z1fIPFviEEvT_", "f<void (*)(int)>", "f<void (*)(int)>(void (*)(int))"),
        ("_ZN3foo3barB5cxx11Ev", "foo::bar", "foo::bar()"),
        ("_ZN12_GLOBAL__N_13fooEi", "(anonymous namespace)::foo", "(anonymous namespace)::foo(int)"),
        ("_ZZ3fooiENK3$_0clEi", "foo::$_0::operator()", "foo(int)::$_0::operator()(int) const"),
        ("_ZZNK1A1fEvENKUliE_clEi", "A::f::{lambda(int)#1}::operator()", None),
        ("_Z5twiceIiEN4WhenIXsr5TraitIT_E5valueEE4typeERS2_", "twice<int>", "twice<int>(int&)"),
        ("_ZN1AD0Ev", "A::~A", "A::~A() [deleting]"),
        ("_ZThn8_N1B1fEv", "B::f [thunk]", "B::f() [thunk]"),
        ("_ZTv0_n24_NK1B1fEv", "B::f [thunk]", "B::f() const [thunk]"),
        ("_Z3foov.actor", "foo.actor", "foo().actor"),
        ("_Z7lengthsPZ7lengthsiE17_Z7lengthsi.Frame.actor", "lengths.actor", "lengths(int).actor"),
        (
            "_Z6smoothPZ6smooth3GenIiEE22_Z6smooth3GenIiE.Frame.destroy",
            "smooth.destroy",
            "smooth(Gen<int>).destroy",
        ),
        ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place", None),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo", None),
    ],
)
def test_names(symbol, name, signature):
    assert demangle(symbol).name == name
    assert signature is None or demangle(symbol).signature == signature


@pytest.mark.parametrize(
    ("symbol", "identifier"),
    [
        ("lookup", "lookup"),
        ("_Z3maxISaIiEET_S1_S1_", "max"),
        ("_ZNSaIcEC2Ev", None),
        ("_ZN1AcvN1B1CEEv", None),
        ("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", None),
    ],
)
def test_identifiers_that_symbols_spell_out(symbol, identifier):
    assert identifier_in_symbol(*demangle(symbol)) == identifier


@pytest.mark.parametrize(
    ("symbol", "base", "kind"),
    [
        ("sort.part.0.cold", "sort", "cold"),
        ("sort.part.0.isra.0", "sort", "part"),
        ("sort.constprop.1.isra.0", "sort", "clone"),
        ("sort.lto_priv.0", "sort", "main"),
        ("sort.llvm.12345", "sort", "main"),
        ("main._omp_fn.0", "main._omp_fn", "main"),
        ("__x86.get_pc_thunk.bx", "__x86.get_pc_thunk.bx", "main"),
        ("_ZN7a..part17h0123456789abcdefE.llvm.7", "_ZN7a..part17h0123456789abcdefE", "main"),
    ],
)
def test_suffixes(symbol, base, kind):
    assert split_suffixes(symbol) == (base, kind)
