{ Hardware faults, ways out of a try block, and calling conventions. Prints its own counts. }
program Faults;

{$mode delphi}
{$ifdef WINDOWS}{$apptype console}{$endif}

uses
  SysUtils;

var
  Violations, Divisions, Cleanups, Reraised, Survived, Steps, Noted, I: Integer;
  Total: Double;

procedure Note;
begin
  Inc(Noted);
end;

function Quotient(Place: PInteger; Divisor: Integer): Integer;
begin
  Result := Place^ div Divisor;
end;

function Guarded(Kind: Integer): Integer;
var
  Place: PInteger;
begin
  Place := @Kind;
  if Kind = 1 then
    Place := nil;
  try
    if Kind = 3 then
      Exit(3);
    if Kind = 4 then
      PInteger(Kind)^ := 0;
    Result := Quotient(Place, Kind);
  finally
    Inc(Cleanups);
  end;
end;

procedure Catch(Kind: Integer);
begin
  try
    try
      Total := Total + Guarded(Kind);
      Inc(Survived);
    except
      Inc(Reraised);
      raise;
    end;
  except
    on EAccessViolation do
    begin
      Inc(Violations);
      Note;
    end;
    on EDivByZero do
      Inc(Divisions);
  end;
end;

function InRegisters(A, B, C, D: Integer; E: Extended): Double; register;

  procedure Step;
  begin
    Inc(Steps);
    A := A + D;
  end;

begin
  Step;
  Result := (A + 2 * B + 3 * C) / E;
end;

function OnStack(A, B: Integer; C: Double): Double; stdcall;
begin
  Result := InRegisters(A, B, 3, 4, C);
end;

begin
  for I := 0 to 59 do
  begin
    Catch(I mod 6);
    Total := Total + OnStack(I, 2, 7.5);
  end;
  WriteLn(Total:0:6);
  WriteLn('Violations ', Violations, ' Divisions ', Divisions, ' Cleanups ', Cleanups, ' Reraised ', Reraised);
  WriteLn('Survived ', Survived, ' Steps ', Steps, ' Noted ', Noted);
end.
