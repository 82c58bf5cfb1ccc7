unit MainFrm;

{$mode delphi}

interface

uses
  SysUtils;

type
  TAlgorithm = (Quick, Comb, Heap, Merge, Bubble);
  TItems = array of Integer;
  EEmptyList = class(Exception);

  TMainFrame = class
  private
    function Greater(A, B: Integer): Boolean;
    procedure Swap(I, J: Integer);
    procedure QuickSort(First, Last: Integer);
    procedure CombSort;
    procedure HeapSort;
    procedure SiftDown(Root, Count: Integer);
    procedure MergeSort(var Spare: TItems; First, Count: Integer);
    procedure BubbleSort;
  public
    Items: TItems;
    { Of the last sort. }
    Comparisons, Swaps: Integer;
    { Since the frame was made. }
    GreaterCalls, SwapCalls, SortCalls: Integer;
    procedure Sort(Algorithm: TAlgorithm; const Unsorted: TItems);
  end;

implementation

procedure TMainFrame.Sort(Algorithm: TAlgorithm; const Unsorted: TItems);
var
  Spare: TItems;
begin
  try
    if Length(Unsorted) = 0 then
      raise EEmptyList.Create('nothing to sort');
    Items := Copy(Unsorted);
    Spare := Copy(Unsorted);
    Comparisons := 0;
    Swaps := 0;
    case Algorithm of
      Quick: QuickSort(0, High(Items));
      Comb: CombSort;
      Heap: HeapSort;
      Merge: MergeSort(Spare, 0, Length(Items));
      Bubble: BubbleSort;
    end;
  finally
    Inc(SortCalls);
  end;
end;

function TMainFrame.Greater(A, B: Integer): Boolean;
begin
  Inc(GreaterCalls);
  Inc(Comparisons);
  Result := A > B;
end;

procedure TMainFrame.Swap(I, J: Integer);
var
  Held: Integer;
begin
  Inc(SwapCalls);
  Inc(Swaps);
  Held := Items[I];
  Items[I] := Items[J];
  Items[J] := Held;
end;

procedure TMainFrame.QuickSort(First, Last: Integer);
var
  I, Smaller: Integer;
begin
  if First >= Last then
    Exit;
  Swap((First + Last) div 2, Last);
  Smaller := First;
  for I := First to Last - 1 do
    if Greater(Items[Last], Items[I]) then
    begin
      Swap(I, Smaller);
      Inc(Smaller);
    end;
  Swap(Smaller, Last);
  QuickSort(First, Smaller - 1);
  QuickSort(Smaller + 1, Last);
end;

procedure TMainFrame.CombSort;
var
  I, Gap: Integer;
  Swapped: Boolean;
begin
  Gap := Length(Items);
  repeat
    if Gap > 1 then
      Gap := Gap * 10 div 13;
    Swapped := False;
    for I := 0 to High(Items) - Gap do
      if Greater(Items[I], Items[I + Gap]) then
      begin
        Swap(I, I + Gap);
        Swapped := True;
      end;
  until (Gap = 1) and not Swapped;
end;

procedure TMainFrame.HeapSort;
var
  I: Integer;
begin
  for I := Length(Items) div 2 - 1 downto 0 do
    SiftDown(I, Length(Items));
  for I := High(Items) downto 1 do
  begin
    Swap(0, I);
    SiftDown(0, I);
  end;
end;

procedure TMainFrame.SiftDown(Root, Count: Integer);
var
  Child: Integer;
begin
  while 2 * Root + 1 < Count do
  begin
    Child := 2 * Root + 1;
    if (Child + 1 < Count) and Greater(Items[Child + 1], Items[Child]) then
      Inc(Child);
    if not Greater(Items[Child], Items[Root]) then
      Break;
    Swap(Root, Child);
    Root := Child;
  end;
end;

procedure TMainFrame.MergeSort(var Spare: TItems; First, Count: Integer);
var
  Left, Right, Middle, Filled: Integer;
begin
  if Count < 2 then
    Exit;
  Middle := First + Count div 2;
  MergeSort(Spare, First, Count div 2);
  MergeSort(Spare, Middle, Count - Count div 2);
  Left := First;
  Right := Middle;
  Filled := 0;
  while Left < Middle do
  begin
    if (Right < First + Count) and Greater(Items[Left], Items[Right]) then
    begin
      Spare[Filled] := Items[Right];
      Inc(Right);
    end
    else
    begin
      Spare[Filled] := Items[Left];
      Inc(Left);
    end;
    Inc(Filled);
  end;
  Move(Spare[0], Items[First], Filled * SizeOf(Integer));
end;

procedure TMainFrame.BubbleSort;
var
  I, Last, Held: Integer;
begin
  for Last := High(Items) downto 1 do
    for I := 0 to Last - 1 do
    begin
      Inc(Comparisons); if Items[I] > Items[I + 1] then
        begin Inc(Swaps); Held := Items[I]; Items[I] := Items[I + 1]; Items[I + 1] := Held; end;
    end;
end;

end.
