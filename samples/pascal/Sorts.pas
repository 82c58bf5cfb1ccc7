{ Runs every sort on the same items: `sorts [COUNT]`. }
program Sorts;

{$mode delphi}
{$ifdef WINDOWS}{$apptype console}{$endif}

uses
  SysUtils, MainFrm, Dataset;

const
  Names: array[TAlgorithm] of string = ('quick', 'comb', 'heap', 'merge', 'bubble');

procedure RunSort(Frame: TMainFrame; Algorithm: TAlgorithm; const Items: TItems);
var
  I: Integer;
begin
  try
    Frame.Sort(Algorithm, Items);
    for I := 1 to High(Items) do
      if Frame.Items[I - 1] > Frame.Items[I] then
        raise Exception.Create('the items are out of order');
    WriteLn(Names[Algorithm], ' sort: ', Frame.Comparisons, ' comparisons, ', Frame.Swaps, ' swaps');
  except
    on Error: EEmptyList do
      WriteLn('refused: ', Error.Message);
  end;
end;

var
  Frame: TMainFrame;
  Algorithm: TAlgorithm;
  Items: TItems;
begin
  Items := LoadDataset(StrToIntDef(ParamStr(1), 4000));
  Frame := TMainFrame.Create;
  try
    RunSort(Frame, Quick, nil);
    for Algorithm := Low(TAlgorithm) to High(TAlgorithm) do
      RunSort(Frame, Algorithm, Items);
    WriteLn('rejected readings: ', Rejected);
    WriteLn('calls ParseReading ', ParseCalls);
    WriteLn('calls TMainFrame.Sort ', Frame.SortCalls);
    WriteLn('calls TMainFrame.Greater ', Frame.GreaterCalls);
    WriteLn('calls TMainFrame.Swap ', Frame.SwapCalls);
  finally
    Frame.Free;
  end;
end.
